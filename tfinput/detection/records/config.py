"""The keys of `task: detection` that say how to read a record. docs/config.md explains each."""

from typing import Annotated

import pydantic

from tfinput.settings import Count, Settings, not_bool


class RecordOptions(Settings):
    regenerate_source_id: bool = False
    num_classes: Annotated[Count, pydantic.Field(ge=2)] | None = None
    label_offset: Annotated[int, pydantic.BeforeValidator(not_bool), pydantic.Field(ge=0, lt=2**24)] = 0
    use_category: bool = True
    use_instance_mask: bool = False
    use_keypoints: bool = False
