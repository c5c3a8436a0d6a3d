"""Figures as people read them."""


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}%"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "unmeasured"
    return f"{milliseconds * 1e3:.1f} us" if milliseconds < 1 else f"{milliseconds:,.1f} ms"


def size(count: int | None) -> str:
    if count is None:
        return "unmeasured"
    if count < 1e3:
        return f"{count} B"
    return f"{count / 1e3:.0f} KB" if count < 1e6 else f"{count / 1e6:,.1f} MB"
