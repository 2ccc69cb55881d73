"""Further models of the kind. They are a check that the speed is not peculiar to the tutorials."""

from validation.roofit_fits.case import Case

_MASS = "x[5100,5600] Exponential::bkg(x,c[-0.003,-0.02,0.02])"
_YIELDS = "SUM::model(ns[2000,0,100000]*sig,nb[3000,0,100000]*bkg)"

OTHERS = [
    Case(
        "Crystal Ball on an exponential",
        f"{_MASS} CBShape::sig(x,m[5279,5200,5350],s[15,5,40],a[1.5,0.5,4],3) {_YIELDS}",
        5000,
    ),
    Case(
        "two tails",
        f"{_MASS} CrystalBall::sig(x,m[5279,5200,5350],s[15,5,40],al[1.2,0.5,4],3,ar[1.6,0.5,4],5) {_YIELDS}",
        5000,
    ),
    Case("Johnson", f"{_MASS} Johnson::sig(x,m[5279,5200,5350],w[20,5,60],g[0.2,-2,2],d[1.4,0.5,5]) {_YIELDS}", 5000),
    Case(
        "Voigtian",
        """x[70,110] Voigtian::sig(x,m[91.2,85,95],2.495,s[1.8,0.5,5]) Exponential::bkg(x,c[-0.05,-1,1])
        SUM::model(f[0.8,0,1]*sig,bkg)""",
        20_000,
    ),
    Case(
        "Breit-Wigner on Bernstein",
        """x[0.5,1.2] BreitWigner::sig(x,m[0.77,0.6,1],w[0.1,0.01,0.4]) Bernstein::bkg(x,{1,b1[2,0,20],b2[1,0,20]})
        SUM::model(f[0.5,0,1]*sig,bkg)""",
        8000,
    ),
    Case(
        "Gaussian on ARGUS",
        """x[5.2,5.291] Gaussian::sig(x,m[5.28,5.2,5.3],s[0.0027,0.001,0.01]) ArgusBG::bkg(x,5.291,k[-20,-100,-1])
        SUM::model(ns[400,0,10000]*sig,nb[1600,0,10000]*bkg)""",
        2000,
    ),
    Case(
        "weak peak",
        """x[100,160] Gaussian::sig(x,m[125,110,150],1.7) Exponential::bkg(x,c[-0.03,-1,0])
        SUM::model(ns[120,0,5000]*sig,nb[5000,0,50000]*bkg)""",
        5120,
    ),
    Case(
        "three peaks",
        """x[8.5,11.5] s[0.08,0.02,0.3] Gaussian::a(x,m[9.46,9.3,9.6],s) Gaussian::b(x,expr::m2('m+0.563',m),s)
        Gaussian::c(x,expr::m3('m+0.895',m),s) Chebychev::bkg(x,{p[-0.2,-1,1]})
        SUM::model(n1[4000,0,50000]*a,n2[1500,0,50000]*b,n3[800,0,50000]*c,nb[6000,0,50000]*bkg)""",
        12_300,
    ),
    Case("Landau", "Landau::model(x[0,60],m[10,1,30],s[2,0.1,10])", 5000),
    Case("bifurcated Gaussian", "BifurGauss::model(x[-10,10],m[0,-5,5],l[1,0.1,5],r[2,0.1,5])", 3000),
    Case("Novosibirsk", "Novosibirsk::model(x[0,10],m[6,3,9],w[0.8,0.1,3],t[0.2,0.01,1])", 5000),
    Case("log-normal", "Lognormal::model(x[0.1,30],m[4,1,10],k[1.8,1.1,5])", 5000),
    Case("gamma", "Gamma::model(x[0,40],g[3,1.1,10],b[2,0.5,10],0)", 5000),
    Case("dijet formula", "EXPR::model('pow(1-x/13,a)*pow(x/13,-b)',x[1,6],a[8,0,30],b[4,0,10])", 20_000),
    Case(
        "mass and lifetime",
        """x[5100,5600] t[-1,10] GaussModel::res(t,0,0.2)
        PROD::sig(Gaussian::g(x,m[5279,5200,5350],s[15,5,40]),Decay::d(t,tau[1.5,0.5,3],res,SingleSided))
        PROD::bkg(Exponential::e(x,c[-0.003,-0.02,0.02]),Decay::p(t,short[0.4,0.1,2],res,SingleSided))
        SUM::model(ns[2000,0,100000]*sig,nb[3000,0,100000]*bkg)""",
        5000,
        ("x", "t"),
    ),
    Case("peak in bins", f"{_MASS} Gaussian::sig(x,m[5279,5200,5350],s[15,5,40]) {_YIELDS}", 5000, bins=50),
]

# The model of examples/mass_categories.py.
_CATEGORY = """width{k}[{width},5,40] signal{k}[{signal},0,100000] prod::rare{k}(ratio,signal{k})
    CBShape::b0{k}(mass,peak,width{k},alpha,3) CBShape::bs{k}(mass,shifted,width{k},alpha,3)
    Exponential::bkg{k}(mass,slope{k}[-0.003,-0.02,0.02])
    SUM::sum{k}(signal{k}*b0{k},rare{k}*bs{k},background{k}[{background},0,100000]*bkg{k})"""
_STATES = [f"c{k}" for k in range(8)]
MASS_CATEGORIES = Case(
    "mass in 8 categories",
    " ".join(
        [
            "mass[5100,5600] peak[5279,5250,5310] alpha[1.5,0.5,4] ratio[0.1,0,1] expr::shifted('peak+87.4',peak)",
            *(_CATEGORY.format(k=k, width=12 + k, signal=1500 + 200 * k, background=3000 - 200 * k) for k in range(8)),
            f"SIMUL::model(category[{','.join(_STATES)}],{','.join(f'c{k}=sum{k}' for k in range(8))})",
        ]
    ),
    0,
    ("mass", "category"),
)

# The first is the model of the tutorial rf801.
STUDIES = [
    Case(
        "two Gaussians on a Chebychev",
        """x[0,10] Gaussian::core(x,mean[5,0,10],0.5) Gaussian::wide(x,mean,1) SUM::sig(fcore[0.8,0,1]*core,wide)
        Chebychev::bkg(x,{a0[0.5,-1,1],a1[-0.2,-1,1]}) SUM::model(nbkg[500,0,10000]*bkg,nsig[500,0,10000]*sig)""",
        1000,
    ),
    Case(
        "Gaussian on an exponential",
        f"{_MASS} Gaussian::sig(x,m[5279,5200,5350],s[15,5,40]) SUM::model(ns[300,0,5000]*sig,nb[700,0,5000]*bkg)",
        1000,
    ),
    Case("Gaussian", "Gaussian::model(x[-10,10],mean[1,-10,10],sigma[3,0.1,10])", 1000),
]
