"""`vst serve`: a page on this machine for picking photos, telling their story and mending it."""
