"""The source files of the ``paper`` set in BASE-9's repository, with their SHA-256 checksums."""

_ISOCHRONE_COMMIT = "08e9a4aa2b386df5ce02d52c1099b414fcac3735"
_WHITE_DWARF_COMMIT = "183808f39f2ca7714562a97a7b577e18bc6bb62c"

_GIRARDI_CHECKSUMS = {
    "0001": "52c3ec68c162b0722a86a129e95e86ad35924a94f5c3e0cbcf982ea87ed12eee",
    "0004": "08a108ca729a3dddecbd80276ecfb9a8bafa0447c02621a5ee920d72f6a97d44",
    "001": "44d4de3a4268034ab798ffb174e45bf881e5dbab5c137f79a8cc100e1eb218c7",
    "004": "cbd0ca1b22f0f8427b6eb836a3f250e2008e8f2277d71756e955118484a861bd",
    "008": "3ef897e14c41ca52d48799e77136ee2b7edc06df83c8c7aa8d33d9d93cb705a1",
    "019": "9a84297ce9eaa1c2aa140fadd9725437610339552179f8f488b3b335837e954f",
    "030": "4ebaf4efb1b1a8a6561abed8d3b33a7ecc1b2f1453c83b37e58aff05b9197a62",
}
_BERGERON_CHECKSUMS = {
    0.4: "cec4e56fb0b51c16e82f0adc4ea3234f1df5ee69906cd52d00468bb78697efef",
    0.5: "8e98549100c3b208495779bcb71890b3036d936c265d4ce57d161b154c114e6c",
    0.6: "8481fafa37f525df655ec4a4586ee6ee14057bcbe1c8b65e99289aabb6e8e7b4",
    0.7: "bf9b1d96f7461e753e7e4952450da434a70bee2e08845ad74dbeea583af0d5f4",
    0.8: "f43b8841b02959c5d1cc8cf13d56ed29159b56150d70e51e878e24e9b91b0770",
    0.9: "e3c32ff5ac9ba89da5065a3b9b6cffa034aeff5b174de0e3ead4df16539d7d73",
    1.0: "6badb3a46f444a34323708c07f46eb5c2865e6adbc187dbeeb6df5bf81f3310d",
    1.2: "b3523b1fccc7fc100d3a53137bb2aeb7d3f0d03282bdfc7031316a60229522e9",
}

# By metal fraction Z.
GIRARDI = {
    float(f"0.{digits}"): (f"{_ISOCHRONE_COMMIT}/gIsoStan/iso_stan_z{digits}.50.dat", checksum)
    for digits, checksum in _GIRARDI_CHECKSUMS.items()
}
# By white dwarf mass.
BERGERON = {
    mass: (f"{_WHITE_DWARF_COMMIT}/bergeron/Table_Mass_{mass}", checksum)
    for mass, checksum in _BERGERON_CHECKSUMS.items()
}
WOOD = (
    f"{_WHITE_DWARF_COMMIT}/xb.comb",
    "a5cb8da4af66546f7e3672bc352ed785d0765563811150655e73fcc95727df51",
)
