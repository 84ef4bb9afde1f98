from . import batch as batch
from . import io as io
from .analysis.evaluation import evaluate as evaluate
from .analysis.measurements import measure as measure
from .analysis.meshing import outlines as outlines
from .analysis.meshing import surfaces as surfaces
from .analysis.propagation import propagate as propagate
from .analysis.sensitivity import uncertainty as uncertainty
from .core.errors import InputError as InputError
from .core.fit import Fit as Fit
from .core.segments import Segment as Segment
from .dnsm.fitting import grow as grow
from .dnsm.fitting import grow_steps as grow_steps
from .io import Geometry as Geometry
from .io import read_image as read_image
from .io import read_labels as read_labels
from .io import read_layers as read_layers
from .io import read_seeds as read_seeds
from .io import write_labels as write_labels
from .io import write_mesh as write_mesh
from .io import write_table as write_table
from .template.fitting import deform as deform
from .template.fitting import deform_steps as deform_steps
from .template.learning import learn as learn
from .template.learning import learn_steps as learn_steps
from .template.template import Template as Template

__version__: str
