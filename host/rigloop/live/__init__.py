"""The live bench: a page in the browser that watches a rig, and turns its knobs."""
