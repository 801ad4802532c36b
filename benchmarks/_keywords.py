"""Three plain words for each class of three corpora. They are model-labelled."""

_LISTS = {
    "20ng": """
        alt.atheism atheism atheist atheists; comp.graphics graphics image polygon;
        comp.os.ms-windows.misc windows microsoft ini;
        comp.sys.ibm.pc.hardware motherboard ide controller;
        comp.sys.mac.hardware mac apple quadra; comp.windows.x motif widget xterm;
        misc.forsale sale shipping offer; rec.autos car cars dealer;
        rec.motorcycles bike motorcycle helmet;
        rec.sport.baseball baseball pitcher inning;
        rec.sport.hockey hockey nhl playoffs; sci.crypt encryption clipper key;
        sci.electronics circuit voltage electronics; sci.med doctor disease medical;
        sci.space space nasa orbit; soc.religion.christian church christian jesus;
        talk.politics.guns gun guns firearms;
        talk.politics.mideast israel arab armenian;
        talk.politics.misc president tax clinton;
        talk.religion.misc religion morality cult
    """,
    "searchsnippets": """
        1 business market finance; 2 computer software programming; 3 movie music art;
        4 research science school; 5 engine car electrical; 6 health medical disease;
        7 political democracy government; 8 sports football tennis
    """,
    "stackoverflow": """
        1 wordpress blog post; 2 oracle database procedure; 3 svn subversion repository;
        4 apache rewrite redirect; 5 excel vba cell; 6 matlab matrix plot;
        7 visual studio solution; 8 cocoa objective-c nsstring; 9 mac osx leopard;
        10 bash shell script; 11 spring bean mvc; 12 hibernate hql mapping;
        13 scala trait actor; 14 sharepoint moss webpart; 15 ajax jquery javascript;
        16 widget qt4 signal; 17 drupal node views; 18 linq lambda join;
        19 haskell monad ghc; 20 magento product cart
    """,
}
KEYWORDS = {
    corpus: {name: words for name, *words in map(str.split, text.split(";"))}
    for corpus, text in _LISTS.items()
}
