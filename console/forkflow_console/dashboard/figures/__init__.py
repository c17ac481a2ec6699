"""Works out what the templates draw: the chart, the timeline, the fork tree and values."""
