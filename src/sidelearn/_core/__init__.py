"""The parts that estimators are built from."""
