"""The stored formats: a model folder, its parts, and the migration of earlier versions."""
