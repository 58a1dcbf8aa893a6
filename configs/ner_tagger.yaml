# Tags the named entities in Turkish sentences, from CoNLL files with a token and its tag on each line.
# Train it with: python scripts/train_documents.py configs/ner_tagger.yaml
task: documents
files:
  train: data/ner/train.conll
  eval: data/ner/dev.conll
batch_size: 16
ngram_length: 3

# A CoNLL sentence is one field, `text`. Its first column feeds the model, and its last is the target.
inputs:
  - name: tokens
    field: text
    processor: tokenngrambow
    sequencer: {column: 0}
    lowercase: false  # A capital is the best sign of a name.
    max_size: 3000
    window_length: 40
outputs:
  - name: tags
    field: text
    processor: multilabeltags
    sequencer: {column: -1}
    window_length: 40
