class Interactor:
    def check_reqs_installed(self, agent):
        return False
