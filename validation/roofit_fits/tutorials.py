"""Fits in the manner of RooFit's tutorials rf1xx to rf7xx, with their sizes. Where a tutorial only draws, we fit."""

from validation.roofit_fits.case import Case

_GAUSSIAN = "Gaussian::model(x[-10,10],mean[1,-10,10],sigma[3,0.1,10])"
_PEAKS = "x[0,10] Gaussian::core(x,mean[5],0.5) Gaussian::wide(x,mean,1) Chebychev::bkg(x,{a0[0.5,0,1],a1[0.2,-1,1]})"
_SIGNAL = f"{_PEAKS} SUM::sig(fcore[0.8,0,1]*core,wide)"
_FRACTIONS = f"{_SIGNAL} SUM::model(fbkg[0.5,0,1]*bkg,sig)"
_YIELDS = f"{_SIGNAL} SUM::model(nbkg[500,0,10000]*bkg,nsig[500,0,10000]*sig)"
_ON_FLAT = "x[-10,10] Gaussian::sig(x,mean[0,-10,10],1) Uniform::bkg(x) SUM::model(f[0.5,0,1]*sig,bkg)"
_LINE = "x[-5,5] y[-5,5] PolyVar::centre(y,{a0[-0.5,-5,5],a1[-0.5,-1,1]})"
_ERRORS = (
    """dt[-10,10] err[0.01,10] Landau::of_err(err,1,0.25) GaussModel::res(dt,bias[0,-10,10],scale[1,0.1,10],err)"""
)
_PLANE = """x[-10,10] y[-10,10] PROD::sig(Gaussian::gx(x,mx[1,-10,10],1),Gaussian::gy(y,my[1,-10,10],1))
    PROD::bkg(Uniform::ux(x),Uniform::uy(y)) SUM::model(f[0.5,0,1]*sig,bkg)"""
_PARABOLA = "x[-10,10] Uniform::flat(x) Polynomial::model(x,{a1[0,-1,1],a2[0.08,0,10]})"
_FEW = "x[-10,10] Gaussian::sig(x,m[0,-10,10],s[2,0.1,10]) Uniform::bkg(x)"
_TAGS = "dt[-10,10] tag[B0=1,B0bar=-1] TruthModel::res(dt) tau[1.547,1,2] dm[0.472,0.3,0.7]"

TUTORIALS = [
    Case("rf101 Gaussian", _GAUSSIAN.replace("sigma[3", "sigma[1"), 10_000, truth={"sigma": 3}),
    Case("rf102 histogram", _GAUSSIAN, 1000, bins=25),
    Case(
        "rf103 formula pdf",
        "EXPR::model('1+0.1*abs(x)+sin(sqrt(abs(x*alpha+0.1)))',x[-20,20],alpha[5,0.1,10])",
        10_000,
    ),
    Case(
        "rf103 formula argument",
        "Gaussian::model(x[-20,20],expr::mean('sqrt(square)',square[10,0,200]),sigma[3,0.1,10])",
        1000,
        truth={"square": 100},
    ),
    Case("rf109 chi-square", _GAUSSIAN, 10_000, bins=40, chi2=True, truth={"sigma": 4}),
    Case("rf201 fractions", _FRACTIONS, 1000),
    Case("rf201 recursive", f"{_PEAKS} RSUM::model(fbkg[0.5,0,1]*bkg,fcore[0.8,0,1]*core,wide)", 1000),
    Case("rf202 yields", _YIELDS, 1000),
    Case(
        "rf202 extended parts",
        f"{_SIGNAL} ExtendPdf::b(bkg,nb[500,0,10000]) ExtendPdf::s(sig,ns[500,0,10000]) AddPdf::model({{b,s}})",
        1000,
    ),
    Case("rf203 whole range", _ON_FLAT, 10_000),
    Case("rf203 window", _ON_FLAT, 10_000, ranges={"x": [(-3, 3)]}),
    Case(
        "rf204 sidebands",
        "Exponential::bkg(x[10,100],c[-0.04,-0.1,0]) SUM::model(n[10000,0,20000]*bkg)",
        10_000,
        ranges={"x": [(10, 20), (60, 100)]},
    ),
    Case(
        "rf208 convolution",
        "x[-10,30] FCONV::model(x,Landau::loss(x,ml[5,-20,20],sl[1,0.1,10]),Gaussian::res(x,0,sg[2,0.1,10]))",
        10_000,
        cache_bins=10_000,
    ),
    Case("rf209 sharp decay", "Decay::model(x[-10,10],tau[1.548,0.5,5],TruthModel::res(x),DoubleSided)", 10_000),
    Case(
        "rf209 smeared decay",
        "Decay::model(x[-10,10],tau[1.548,0.5,5],GaussModel::res(x,bias[0,-1,1],sigma[1,0.1,3]),DoubleSided)",
        10_000,
    ),
    Case("rf301 composition", f"{_LINE} Gaussian::model(x,centre,sigma[0.5,0.1,2])", 10_000, ("x", "y")),
    Case(
        "rf303 conditional",
        f"{_LINE} Gaussian::of_y(y,0,10) Gaussian::model(x,centre,sigma[0.5,0.1,2])",
        6800,
        ("x", "y"),
        conditional=("y",),
    ),
    Case(
        "rf304 product",
        "PROD::model(Gaussian::gx(x[-5,5],mx[2,-5,5],sx[1,0.1,5]),Gaussian::gy(y[-5,5],my[-2,-5,5],sy[2,0.1,9]))",
        10_000,
        ("x", "y"),
    ),
    Case(
        "rf305 conditional product",
        f"{_LINE} PROD::model(Gaussian::gx(x,centre,sigma[0.5,0.1,2])|y,Gaussian::gy(y,0,sy[3,1,9]))",
        10_000,
        ("x", "y"),
    ),
    Case(
        "rf306 per-event errors",
        f"{_ERRORS} Decay::model(dt,tau[1.548],res,DoubleSided)",
        10_000,
        ("dt", "err"),
        conditional=("err",),
    ),
    Case(
        "rf307 with their pdf",
        f"{_ERRORS} PROD::model(Decay::decay(dt,tau[1.548],res,DoubleSided)|err,of_err)",
        10_000,
        ("dt", "err"),
    ),
    Case(
        "rf309 three observables",
        f"{_LINE} PROD::model(Gaussian::gx(x,centre,0.5)|y,Uniform::uy(y),Gaussian::gz(z[-5,5],0,sz[2,0.5,5]))",
        10_000,
        ("x", "y", "z"),
    ),
    Case("rf312 plane", _PLANE, 10_000, ("x", "y")),
    Case("rf312 part of it", _PLANE, 10_000, ("x", "y"), ranges={"x": [(-10, 10)], "y": [(-10, 0.5)]}),
    Case(
        "rf316 sum of products",
        """x[-5,5] y[-5,5] z[-5,5] PROD::sig(Gaussian::gx(x,0,s[1,0.1,3]),Gaussian::gy(y,0,s),Gaussian::gz(z,0,s))
        PROD::bkg(Polynomial::px(x,{a[-0.1,-0.2,0.2],0.004}),Polynomial::py(y,{b[0.1,-0.2,0.2],-0.004}),Uniform::uz(z))
        SUM::model(f[0.1,0,1]*sig,bkg)""",
        20_000,
        ("x", "y", "z"),
    ),
    Case("rf403 weights", _PARABOLA, 1000, weight="x*x+10", drawn_from="flat"),
    Case("rf403 many events", _PARABOLA, 43_000, truth={"a2": 0.1}),
    Case(
        "rf501 simultaneous",
        """x[-8,8] s[0.3,0.1,10]
        SUM::a(f[0.2,0,1]*Gaussian::ga(x,m[0,-8,8],s),Chebychev::ba(x,{a0[-0.1,-1,1],a1[0.004,-1,1]}))
        SUM::b(g[0.5,0,1]*Gaussian::gb(x,n[-3,-8,8],s),Chebychev::bb(x,{b0[-0.1,-1,1],b1[0.5,-0.1,1]}))
        SIMUL::model(sample[physics,control],physics=a,control=b)""",
        1500,
        ("x", "sample"),
    ),
    Case(
        "rf504 split mean",
        """x[-10,10] s[1,0.1,10] f[0.5,0,1] Polynomial::bkg(x,{p[0.01,-0.1,0.1]})
        SUM::a(f*Gaussian::ga(x,m1[-3,-10,10],s),bkg) SUM::b(f*Gaussian::gb(x,m2[3,-10,10],s),bkg)
        SIMUL::model(run[one,two],one=a,two=b)""",
        1000,
        ("x", "run"),
    ),
    Case(
        "rf511 factory",
        """Chebychev::c(x[-10,10],{a0[0.1,-1,1],a1[0.2,-1,1],a2[-0.3,-1,1]})
        SUM::model(f[0.5,0,1]*Gaussian::g(x,m[0,-10,10],3),c)""",
        1000,
    ),
    Case(
        "rf601 two widths",
        "x[-20,20] SUM::model(f[0.5,0,1]*Gaussian::a(x,0,3),Gaussian::b(x,0,s[5,3,8]))",
        1000,
    ),
    Case("rf602 chi-square", _FRACTIONS, 10_000, bins=100, chi2=True),
    Case(
        "rf604 constraint",
        f"{_FEW} PROD::model(SUM::sum(f[0.5,0,1]*sig,bkg),Gaussian::c(f,0.8,0.1))",
        50,
        drawn_from="sum",
    ),
    Case(
        "rf604 external constraint",
        f"{_FEW} SUM::model(f[0.5,0,1]*sig,bkg) Gaussian::c(f,0.4,0.1)",
        50,
        constraints=("c",),
    ),
    Case("rf606 end point", "ArgusBG::model(x[5.2,5.3],end[5.291,5.2,5.3],k[-30,-50,-10])", 1000),
    Case(
        "rf607 free peaks",
        """x[0,10] mean[5,-10,10] Gaussian::core(x,mean,s1[0.4,0.1,10]) Gaussian::wide(x,mean,s2[1.2,0.1,10])
        SUM::sig(fcore[0.6,0,1]*core,wide) SUM::model(fbkg[0.3,0,1]*Chebychev::bkg(x,{a0[0.5,0,1],-0.2}),sig)""",
        1000,
    ),
    Case(
        "rf610 two Gaussians in bins",
        """x[-10,10] Gaussian::sig(x,m[0,-10,10],s[2,1,50]) Gaussian::bkg(x,m2[-1,-10,10],s2[6,1,50])
        SUM::model(f[0.33,0,1]*sig,bkg)""",
        1000,
        bins=25,
    ),
    Case("rf612 polynomial", "Polynomial::model(x[-15,15],{a1[-0.5,-10,20],a2[0.2,-10,20],0.01})", 10_000),
    Case(
        "rf613 global observable",
        "PROD::model(Gaussian::g(x[-10,10],mu[0.9,-10,10],sigma[1,0.1,2]),Gaussian::c(seen[1],mu,0.1))",
        50,
        drawn_from="g",
    ),
    Case("rf614 bin integrals", "Exponential::model(x[0.1,5.1],a[-1.8,-5,5])", 10_000, bins=10),
    Case(
        "rf701 efficiency",
        """x[-10,10] Polynomial::of_x(x,{-0.095}) cut[reject=0,accept=1]
        expr::eff('(1-a)+a*cos((x-c)/b)',a[0.4,0,1],b[5],c[-1,-10,10],x) Efficiency::model(eff,cut,'accept')""",
        10_000,
        ("x", "cut"),
        conditional=("x",),
    ),
    Case(
        "rf702 efficiency in a plane",
        """x[-10,10] y[-10,10] Polynomial::of_x(x,{-0.095}) Polynomial::of_y(y,{0.095}) cut[reject=0,accept=1]
        expr::eff('(1-a+a*cos((x-c)/5))*(1-b+b*cos((y-d)/5))',a[0.4,0,1],c[-1,-10,10],x,b[0.2,0,1],d[-1,-10,10],y)
        Efficiency::model(eff,cut,'accept')""",
        10_000,
        ("x", "y", "cut"),
        conditional=("x", "y"),
    ),
    Case(
        "rf703 acceptance",
        """Exponential::decay(x[0,5],c[-1.54,-4,-0.1]) expr::eff('0.5*(TMath::Erf((x-1)/0.5)+1)',x)
        EffProd::model(decay,eff)""",
        10_000,
    ),
    Case(
        "rf708 mixing",
        f"{_TAGS} mix[mixed=-1,unmixed=1] BMixDecay::model(dt,mix,tag,tau,dm,w[0.1,0,0.5],dw[0.05],res,DoubleSided)",
        10_000,
        ("dt", "mix", "tag"),
    ),
    Case(
        "rf708 CP violation",
        f"{_TAGS} BCPGenDecay::model(dt,tag,tau,dm,w[0.1],c[0.1,-1,1],s[0.7,-1,1],dw[0],mu[0],res,DoubleSided)",
        10_000,
        ("dt", "tag"),
    ),
]
