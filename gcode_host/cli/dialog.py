"""The dialogs that front ends make of `// action:prompt_...` lines, as text."""

PREFIX = "// action:"
_MOST_ROWS = 40


class Dialog:
    def __init__(self) -> None:
        self.rows: list[str] = []
        """Of the dialog that is open: its title, its text, and what to type for each button."""
        self._drafted: list[str] = []

    def hear(self, line: str) -> bool:
        """True if this line has opened a dialog."""
        action, _, text = line.removeprefix(f"{PREFIX}prompt_").partition(" ")
        if action == "begin":
            self._drafted = [text]
        elif action == "text" and len(self._drafted) < _MOST_ROWS:
            self._drafted.append(text)
        elif action in ("button", "footer_button") and len(self._drafted) < _MOST_ROWS:
            label, command, *_ = *text.split("|"), ""
            self._drafted.append(f"  {command or label:<16} {label}")
        elif action == "show":
            self.rows = list(self._drafted)
        elif action == "end":
            self.rows = []
        return action == "show"
