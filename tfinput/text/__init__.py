"""Text tables, and the sentence-pair and document tasks."""
