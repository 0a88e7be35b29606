"""The live loop: lines from the sources, to readings, to a model per series, to snapshots."""
