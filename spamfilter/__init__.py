"""A naive Bayes spam filter whose explanation is the computation."""

# Lazy, so that importing the package loads neither numpy nor scikit-learn.
lazy from spamfilter.errors import SpamfilterError
lazy from spamfilter.evaluation.estimator import SpamClassifier
lazy from spamfilter.filter import Filter
lazy from spamfilter.inspection.frames import to_frame
lazy from spamfilter.mail.raw import Mail
lazy from spamfilter.sources import read

__version__ = "0.3.0"
__all__ = ["Filter", "Mail", "SpamClassifier", "SpamfilterError", "read", "to_frame"]
