from .settings import TrainSettings as TrainSettings
from .trainer import Trainer as Trainer

PRESETS: dict[str, TrainSettings]
Settings: type[TrainSettings]
