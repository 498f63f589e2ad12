"""The estimators: classes with `fit` and `predict` that follow scikit-learn's conventions.

They share `base.Classifier`, and fit by the same methods as `ogive.fit`. Its inference is left to
`summary`. scikit-learn is optional, so importing this package first checks that it is installed.
"""

from ogive._util.extras import import_optional

import_optional("sklearn", "An estimator in scikit-learn's style")
