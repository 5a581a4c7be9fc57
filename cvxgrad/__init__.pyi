from . import datasets as datasets
from .data.counts import Counts as Counts
from .data.covariance import Covariance as Covariance
from .data.table import Table as Table
from .errors import CvxgradError as CvxgradError
from .errors import InputError as InputError
from .errors import NoMLEError as NoMLEError
from .errors import NotCertifiedError as NotCertifiedError
