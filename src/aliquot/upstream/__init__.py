"""Every fact about other people's software, as data with its source."""
