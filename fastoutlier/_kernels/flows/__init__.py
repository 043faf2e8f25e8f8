"""Traffic windows, their histograms and their divergences."""
