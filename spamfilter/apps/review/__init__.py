"""The page of `spamfilter review`: a thin layer over `Filter` and the IMAP account; see docs/review.md.

`account`, `sources` and `samples` provide the `items` that `queue` selects, scores and answers. The modules
named `*_routes` render templates/, `security` guards them, and `server` serves them. The scripts in static/
only send requests and insert the HTML that they get.
"""
