"""EvaluationResult as people read them: text, plots and a page, and the choice of a policy."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
