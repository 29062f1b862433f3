from importlib import import_module


class EnvManager:
    def init_env(self, name, parameters):
        try:
            return getattr(import_module(name), name)(parameters or {})
        except ImportError:
            return None
