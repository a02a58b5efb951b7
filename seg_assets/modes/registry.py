"""Every mode that `segmentation` accepts."""

from collections.abc import Sequence
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from seg_assets.core.protocols import KEY_MODES
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.attributes import DwhAttributes
from seg_assets.modes.auto import Auto
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.files import Files
from seg_assets.modes.lines import Lines
from seg_assets.modes.manual import Manual
from seg_assets.modes.ranges import Range, TimeFilter
from seg_assets.modes.value_list import PredefinedSet

_Modes = (
    Auto
    | Lines
    | Range
    | TimeFilter
    | Manual
    | PredefinedSet
    | DwhAttributes
    | WorkflowDates
    | Accounts
    | Files
)


def _with_type(given: Any) -> Any:
    if isinstance(given, str):
        return {"type": given}
    if isinstance(given, dict) and given.keys() <= {"active"}:
        return {"type": "auto", **given}
    return given


AnyMode = Annotated[_Modes, Field(discriminator="type"), BeforeValidator(_with_type)]


def mode_names(declared: Sequence[str]) -> list[str]:
    """The modes that a source or an engine takes, with `KEY_MODES` spelled out."""
    keyed = [mode.model_fields["type"].default for mode in get_args(_Modes) if mode.cuts_by_key]
    return [name for entry in declared for name in (keyed if entry == KEY_MODES else [entry])]
