"""The names of the photometric bands, shared by catalogues and model grids."""

# Rough effective wavelengths in nm. They order bands and shape priors; no magnitude uses them.
WAVELENGTHS: dict[str, float] = {
    # Johnson-Cousins and Bessell-Brett
    **{"U": 366, "B": 438, "V": 545, "R": 641, "I": 798, "J": 1220, "H": 1630, "K": 2190},
    # Gaia EDR3 and DR3, then DR2
    **{"G": 622, "G_BP": 511, "G_RP": 777, "G_DR2": 623, "G_BP_DR2": 505, "G_RP_DR2": 773},
    # 2MASS
    **{"J_2M": 1235, "H_2M": 1662, "Ks_2M": 2159},
    # SDSS
    **{"u_sdss": 355, "g_sdss": 469, "r_sdss": 617, "i_sdss": 748, "z_sdss": 893},
    # Pan-STARRS 1
    **{"g_ps": 481, "r_ps": 617, "i_ps": 752, "z_ps": 866, "y_ps": 962},
}
