"""AutoDetector's recipe, over the cells that `tables.encoding` describes.

Bulk: a column's values, without any group of up to a fifth of them that lies past a gap wider
than the bulk itself. A group stays in if it is what some label usually holds.

Lead: how far a cell lies outside the central 99% of the bulk, in such ranges. A lead that many
rows share counts as 1 at most, so lone errors rank above groups of them. The next step of a
counter has no lead, and a constant column's range is 100 times its value.

Common scale: a blend of a number's rank and its deviation from the median, in which empty
stretches stay open.

Expected numbers: a lookup table gives the shift that a row's categories and cycles make. A linear
fit on the other numbers follows, and then small tables, each grown on what is left. Rows fall into
folds by a hash, and no row teaches the entries of its own fold.

Spreads: more tables predict the size of the residual. Each side is then scaled by the size that a
small share of the rows reach, so a deviation that many rows share counts for less.

Expected labels: the commonest label beside the value of the column that predicts it best.

Dates: a date brings its place, hour, weekday and season, and its differences to the next dates.
A negative difference is an error unless many rows have one. A new date up to ten years past the
training rows is time moving on. A clock's day begins at its quietest hour.

Distances: Manhattan, after the variances along the principal axes are evened out. A gap takes its
expected value.

Bars: each view is divided by a little over its 99th percentile among the training rows, or by less
where many of them are outliers. `recipe.py` joins the views.
"""
