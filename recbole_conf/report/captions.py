"""The title and the caption of each of a run's figures, by the section of the page that shows it."""

_SCATTER = (
    "Dots are up to 1,000 test rows, rings are mean errors, and the margins show how all rows are spread. "
    "The line is the cubic fit to all rows, kept within the errors that occurred. "
    "The rings should fall; a cubic can swing where rows are few."
)
_TEN_BINS = "The bars should match their hatching. Above each is its number of listed items."

CAPTIONS = {
    "trust": {
        "reliability": (
            "Reliability",
            "Each 95% interval should cross the dotted line. Points below it overstate.",
        ),
        "raw_reliability": (
            "Before calibration",
            "The same for the model's own confidence, on its own axes.",
        ),
        "activity": (
            "By user activity",
            "The lines are 95% intervals. A stated bar should end within its neighbour's.",
        ),
        "popularity": ("By item popularity", "The same, from rare items to popular ones."),
        "spread": (
            "Spread of confidence",
            "A wide spread means that sure cases are told from doubtful ones.",
        ),
        "risk_coverage": (
            "Risk and coverage",
            "The loss if only the most confident rows are kept. Lower is better.",
        ),
    },
    "time": {
        "windows": (
            "Each window",
            "The lines are 95% intervals. A steady fall or rise is a drift.",
        ),
    },
    "papers": {
        "raw_error": ("Raw confidence against error", _SCATTER),
        "error": ("Confidence against error", _SCATTER),
        "ten_bins_uncompressed": ("The lists in ten bins, before Conf-GNNRec", _TEN_BINS),
        "ten_bins_raw": ("The lists in ten bins, before calibration", _TEN_BINS),
        "ten_bins_calibrated": ("The lists in ten bins, after calibration", _TEN_BINS),
    },
    "training": {
        "learning": ("Learning curve", "If it is still improving at the end, raise the number of epochs."),
    },
}
