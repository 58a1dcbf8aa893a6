# Two text tasks that train one encoder: paraphrase detection, and the topic of a news article.
# scripts/train_mixture.py trains on it, and docs/mixing.md explains each key.
task: mixture
# These pass down to every task that does not set its own.
batch_size: 32
seed: 0

# To weight the tasks by the square root of their sizes, add this and drop the weights.
# temperature: 2

tasks:
  # The first task is the main one: it measures an epoch, and evaluation runs it.
  paraphrase:
    weight: 3
    task: pairs
    files: {train: data/mrpc/train.tsv, eval: data/mrpc/dev.tsv, predict: data/mrpc/test.tsv}
    columns: {Quality: label, "#1 String": text_a, "#2 String": text_b}
    # One encoder reads both tasks' token_ids, so they need the same vocabulary.
    <<: &tokens
      vocab_path: data/bert/vocab.txt
      max_len: 64
      pad_to: max_len

  topic:
    # A schedule: from step 1000 on, this task gets a quarter of the steps in place of two fifths.
    weight: {0: 2, 1000: 1}
    task: pairs
    files: {train: data/news/train.csv, eval: data/news/dev.csv}
    columns: {labels: label, text: text_a}
    label_map: [spor, ekonomi, sağlık]
    <<: *tokens
