"""The engineer's front door: classes that follow scikit-learn's conventions."""

from ogive._util.extras import import_optional

import_optional("sklearn", "An estimator in scikit-learn's style")
