"""Installation and documentation scripts."""
