"""The one road that every task's data takes: order, read, parse, batch, finish."""
