"""The benchmarks behind docs/performance.md. Run one from the repository's root: `python -m benchmarks.NAME --help`.

They need Linux. DATA holds a sample of COCO, as coco/annotations/instances_train2017.json, coco/train2017/ and
another converter's coco/records/train.tfrecord. Its text/ holds mrpc_train.tsv, lcqmc_dev.tsv, ttc4900_eval.csv and
vocab/bert-base-{uncased,chinese}.txt.
"""
