"""Files and folders on a disk or in a bucket: reading them, writing them whole, and what may be replaced."""
