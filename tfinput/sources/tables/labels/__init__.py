"""A table's labels, for every task that classifies its rows.

`survey` looks through the files, and `settling` decides from that and the `options` what the labels are. `cells` then
reads each row's. `marks` knows how "no label" is written, and `lists` how a data frame writes a list.
"""
