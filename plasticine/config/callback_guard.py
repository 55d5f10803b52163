"""Refuses a later list of callbacks that would silently replace an earlier one."""

from typing import Any

from plasticine.errors import require

KEY = "trainer.callbacks"


class CallbackGuard:
    """Is shown each file and option of a command, in order."""

    def __init__(self) -> None:
        self._listed_in: str | None = None

    def see_file(self, name: str, settings: dict[str, Any]) -> None:
        trainer = settings.get("trainer")
        if isinstance(trainer, dict):
            settings = {**settings, **{f"trainer.{key}": value for key, value in trainer.items()}}
        if KEY in settings:
            require(
                self._listed_in is None,
                f"{name}: {KEY} would drop the callbacks listed in {self._listed_in}. Write "
                f"callbacks+ to add to them, or put --{KEY} '[]' before it to drop them.",
            )
        if settings.get(KEY) or settings.get(f"{KEY}+"):
            self._listed_in = name

    def see_option(self, key: str, value: Any) -> None:
        if key == KEY and not value:
            self._listed_in = None
        else:
            self.see_file("the command line", {key.removesuffix(".class_path"): value})
