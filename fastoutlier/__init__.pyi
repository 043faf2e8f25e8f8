# The table of public names. Type checkers read it as it stands, and `_names.py` reads it for the
# package's exports, the command's detectors and the kinds that `load` knows.

from fastoutlier.cliques import count_maximal_cliques as count_maximal_cliques
from fastoutlier.cliques import maximal_cliques as maximal_cliques
from fastoutlier.cliques import maximum_clique as maximum_clique
from fastoutlier.detectors.abod import ABOD as ABOD
from fastoutlier.detectors.auto import AutoDetector as AutoDetector
from fastoutlier.detectors.bagging import FeatureBagging as FeatureBagging
from fastoutlier.detectors.cof import COF as COF
from fastoutlier.detectors.finflo import FINFLO as FINFLO
from fastoutlier.detectors.inflo import INFLO as INFLO
from fastoutlier.detectors.knn import KNN as KNN
from fastoutlier.detectors.loci import LOCI as LOCI
from fastoutlier.detectors.lof import LOF as LOF
from fastoutlier.detectors.loop import LoOP as LoOP
from fastoutlier.detectors.odin import ODIN as ODIN
from fastoutlier.detectors.pcod import PCOD as PCOD
from fastoutlier.detectors.slom import SLOM as SLOM
from fastoutlier.explanation import Explanation as Explanation
from fastoutlier.findings.report import Report as Report
from fastoutlier.findings.report import report as report
from fastoutlier.flows.alarms import incidents as incidents
from fastoutlier.flows.detector import FlowDetector as FlowDetector
from fastoutlier.flows.detector import FlowWarning as FlowWarning
from fastoutlier.flows.divergence import kl_neighbors as kl_neighbors
from fastoutlier.flows.knnfs import KNNFS as KNNFS
from fastoutlier.flows.network import events as events
from fastoutlier.graph.building import knn_graph as knn_graph
from fastoutlier.graph.neighbor_graph import NeighborGraph as NeighborGraph
from fastoutlier.graph.transformer import KNeighborsTransformer as KNeighborsTransformer
from fastoutlier.persistence import load as load
from fastoutlier.persistence import save as save
from fastoutlier.streaming import SlidingWindow as SlidingWindow
from fastoutlier.table_model import TableModel as TableModel
from fastoutlier.top import top_outliers as top_outliers

__version__: str
