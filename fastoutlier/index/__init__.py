"""How neighbours are found: one file an index, one protocol, and one choice among them.

In the exact search, low precision only shortlists. Float64 differences decide, and a list is
accepted only when an error bound proves that no point outside the shortlist could belong to it.

1. `space/collapse.py` finds the distinct points, and grows a k-d tree with leaves of 32.
2. `plan.py` walks a few points down the tree. The leaves that they touch choose the next step.
3. `tree.py` walks a leaf's points down together, in float32. Or `scan.py` measures each pair once,
   in 16-bit integers. Or, from 96 columns, `coded_scan.py` first compares byte codes: a row's
   leading principal coordinates, whose distances bound those of the rows from below. Poor axes
   cost time, but never a neighbour. Noise has no such axes, so it is coded on all its columns.
4. `_kernels/search/settle.py` measures the shortlist in float64, against the filter's bound.
5. `choice.py` hands what is left, such as lists with many ties, to a search in higher precision.

Each filter takes its scale from the bulk of the rows and pulls far ones in, which only shortens
distances. So a few huge values cost the other rows no precision. The bounds are derived at the top
of `blocks.py`, `grid.py` and `codes.py` in `_kernels/search/`.
"""
