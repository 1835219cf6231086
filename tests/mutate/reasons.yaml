harmless: []
rightly_failed: []
