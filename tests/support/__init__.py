"""What tests of several folders share: the list of estimators, hostile data and oracles."""
