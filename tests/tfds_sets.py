"""Prepares small data sets with the tensorflow-datasets library itself."""

import tensorflow_datasets as tfds


def prepare(folder, features, splits, supervised_keys=None, shards=1, config=None, **keys):
    """Writes `splits`, {name: examples}, into folder/tiny, and returns the builder, which can read them back."""

    class Tiny(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.1.0")
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config)] if config else []

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self,
                features=tfds.features.FeaturesDict(features),
                supervised_keys=supervised_keys,
                disable_shuffling=True,
            )

        def _split_generators(self, manager):
            return {name: self._generate_examples(examples) for name, examples in splits.items()}

        def _generate_examples(self, examples):
            yield from enumerate(examples)

    # A builder with no folder yet would ask the library's bucket about its name.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    builder = Tiny(data_dir=folder, **keys)
    options = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=options)
    return builder
