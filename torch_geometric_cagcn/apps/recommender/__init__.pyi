from .recommender import Recommender as Recommender
