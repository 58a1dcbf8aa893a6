# Sorts Turkish news into topics, from CSV files with the columns `text` and `labels`.
# Train it with: python scripts/train_documents.py configs/news_classifier.yaml
task: documents
files:
  train: data/news/train.csv
  eval: data/news/dev.csv
batch_size: 16

inputs:
  # The Turkish locale lowers I to ı, and İ to i.
  - {field: text, processor: bow, weighting: tfidf, locale: tr, max_size: 10000}
outputs:
  - {field: labels, processor: label}

# To evaluate or serve without the training files, load the dictionaries that training saved.
# dictionaries: dictionaries.json
