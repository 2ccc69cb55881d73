"""Everything here is compiled. Import it through ``templfit.engine.compiled``."""
