"""A physics model as it is written for Combine. See docs/physics_models.md."""

from HiggsAnalysis.CombinedLimit.PhysicsModel import PhysicsModel


class Coupling(PhysicsModel):
    def setPhysicsOptions(self, options):
        self.power = 4 if "pairs" in options else 2

    def doParametersOfInterest(self):
        self.modelBuilder.doVar("g[1,0,5]")
        self.modelBuilder.doSet("POI", "g")
        self.modelBuilder.factory_(f'expr::rate("pow(@0,{self.power})", g)')

    def getYieldScale(self, bin, process):
        return "rate" if self.DC.isSignal[process] else 1


coupling = Coupling()
