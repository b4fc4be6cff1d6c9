from . import esr, models, returns, studies, theory
from .algorithms.ehvi import EHVI
from .algorithms.esr import PessESR
from .algorithms.finite import GreedyHVI, RandomPolicies, WeightedSumSweep
from .algorithms.pesshvi import PessHVI
from .estimators.direct import DirectMethod, DoublyRobust
from .estimators.ips import IPS, PessimisticIPS
from .estimators.pessimistic_model import PessimisticModel
from .estimators.smoothing import LogSmoothing
from .estimators.snips import SNIPS
from .indicators.volume import hypervolume
from .learning import learn
from .loading import load_policy
from .logs import Logs
from .policies.tree import DecisionTree
from .problem import OffPolicyProblem, recovered_hypervolume
from .reports import Report, evaluate
from .serving.policy import Policy
from .simulation import OutcomeTable, simulate_logs
from .simulation.campaign import SimulatedCampaign
from .simulation.films import SimulatedFilms

__all__ = [
    "EHVI",
    "IPS",
    "SNIPS",
    "DecisionTree",
    "DirectMethod",
    "DoublyRobust",
    "GreedyHVI",
    "LogSmoothing",
    "Logs",
    "OffPolicyProblem",
    "OutcomeTable",
    "PessESR",
    "PessHVI",
    "PessimisticIPS",
    "PessimisticModel",
    "Policy",
    "RandomPolicies",
    "Report",
    "SimulatedCampaign",
    "SimulatedFilms",
    "WeightedSumSweep",
    "esr",
    "evaluate",
    "hypervolume",
    "learn",
    "load_policy",
    "models",
    "recovered_hypervolume",
    "returns",
    "simulate_logs",
    "studies",
    "theory",
]
