from BaseEnv import BaseEnv


class Archive(BaseEnv):
    def read_note(self, title):
        return {"archived": title}
