"""Features that are common practice in eight fields, each as its steps in the order of use.

A field's library is the functions that its pipelines name. A step of two operands follows its longer chain.
"""

FIELDS = {
    "machinery": """
        energy; crest; tails; swing; high_pass energy; high_pass crest; high_pass tails; octave_band energy
        narrow_band energy; narrow_band tails; narrow_band crest; integral detrend energy
        high_pass integral swing; amplitudes top_near; taper amplitudes top_near; amplitudes area_near
        amplitudes balance; amplitudes entropy; amplitudes argmax; cepstrum top_near; difference tails
        narrow_band analytic_size amplitudes top_near; high_pass rectify low_pass amplitudes top_near
        narrow_band squared demean amplitudes area_near; narrow_band analytic_size variation
        analytic_size amplitudes crest; narrow_band pitch_track deviation; narrow_band teager tails
        whiten analytic_size amplitudes top_near; narrow_band analytic_size tails; low_pass asymmetry
        narrow_band pitch_track amplitudes top_near; amplitudes log_size trend; self_similarity top_near
    """,
    "speech and sound": """
        crossings; energy; octave_band energy; periodogram balance; periodogram roll_off; periodogram entropy
        pre_emphasis taper periodogram log_size area_near; periodogram log_size trend; cepstrum top_near
        periodogram log_size periodogram top_near; cepstrum argmax; low_pass self_similarity top_near
        low_pass clip self_similarity argmax; moving_rms argmax; moving_rms balance; moving_rms variation
        moving_rms log_size trend; octave_band moving_rms log_size trend; moving_rms periodogram share_near
        octave_band moving_rms periodogram share_near; moving_rms log_size difference maximum
        gate periodogram balance; gate energy; periodogram root_size area_near; high_pass crossings
        octave_band gate energy; periodogram unit_peak area_near; moving_rms self_similarity top_near
        octave_band pitch_track trend; lagged_products argmax; whiten lagged_products argmax
        octave_band moving_rms balance; periodogram log_size blur argmax; octave_band crossings
    """,
    "brain": """
        named_band deviation; welch share_near; welch log_size area_near; welch argmax; welch entropy
        welch log_size trend; line_length; difference deviation; z_score difference deviation; tails
        notch high_pass deviation; named_band analytic_size average; named_band analytic_size variation
        named_band analytic_size pearson; named_band pearson; coherence area_near; low_pass area_near
        low_pass demean area_near; named_band analytic_size area_near; named_band analytic_size maximum
        named_band third deviation; named_band analytic_size named_band deviation; high_pass teager maximum
        minus named_band deviation; named_band asymmetry; named_band lagged_products argmax
        named_band analytic_size self_similarity area_near; detrend welch share_near; named_band crossings
        named_band pitch_track middle; third welch share_near; named_band tails
    """,
    "heart and muscle": """
        rectify average; deviation; crossings; line_length; octave_band deviation; octave_band rectify average
        octave_band rectify low_pass maximum; octave_band rectify low_pass argmax; periodogram balance
        octave_band periodogram roll_off; octave_band derivative squared moving_mean maximum
        high_pass tails; high_pass asymmetry; baseline area_near; baseline top_near; derivative maximum
        derivative minimum; low_pass derivative derivative top_near; detrend periodogram share_near
        low_pass periodogram argmax; octave_band squared moving_mean self_similarity top_near
        median_filter swing; notch octave_band crossings; teager moving_mean maximum; difference deviation
        octave_band moving_rms trend; octave_band moving_rms periodogram argmax; unit_peak area_near
        octave_band moving_rms pearson; third periodogram balance; median_filter detrend periodogram argmax
    """,
    "earth and structures": """
        swing; octave_band maximum; octave_band energy; detrend taper amplitudes area_near; amplitudes argmax
        octave_band analytic_size argmax; octave_band analytic_size log_size trend; analytic_size asymmetry
        analytic_size blur balance; squared integral unit_peak value_at; squared integral log_size trend
        octave_band gate energy; gate amplitudes balance; amplitudes log_size trend; octave_band tails
        amplitudes blur argmax; octave_band one_bit lagged_products top_near; whiten lagged_products maximum
        octave_band lagged_products analytic_size argmax; octave_band pearson; high_pass integral swing
        self_similarity analytic_size log_size trend; octave_band self_similarity top_near
        detrend integral swing; amplitudes log_size detrend amplitudes top_near; derivative maximum
        octave_band analytic_size derivative argmax; magnitude maximum; octave_band amplitudes argmax
    """,
    "motion": """
        average; deviation; maximum; minimum; asymmetry; pearson; magnitude average; magnitude deviation
        low_pass average; low_pass swing; high_pass rectify average; derivative deviation; middle
        low_pass derivative deviation; low_pass derivative maximum; magnitude low_pass crossings
        magnitude periodogram argmax; periodogram share_near; periodogram entropy; self_similarity top_near
        low_pass self_similarity top_near; narrow_band deviation; high_pass integral swing; trend
        median_filter low_pass argmax; low_pass pearson; lagged_products argmax
        narrow_band moving_rms variation
        low_pass area_near; z_score area_near; third deviation; minus deviation; low_pass trend
    """,
    "spectra": """
        value_at; area_near; top_near; argmax; balance; baseline area_near; baseline top_near; baseline argmax
        z_score value_at; z_score area_near; unit_area area_near; savgol derivative value_at
        savgol curvature value_at; z_score savgol derivative value_at; derivative area_near; log_size value_at
        log_size derivative area_near; savgol argmax; gate argmax; gate balance; detrend z_score area_near
        median_filter baseline unit_area area_near; savgol top_near; gate trend; log_size trend
        unit_area integral value_at; curvature deviation; root_size z_score area_near; minus area_near
        pearson
    """,
    "power and process": """
        average; deviation; trend; swing; maximum; crest; value_at; area_near; top_near; line_length
        amplitudes top_near; notch energy; notch crest; amplitudes log_size top_near; high_pass maximum
        high_pass energy; moving_rms minimum; moving_rms swing; moving_rms amplitudes area_near
        narrow_band moving_rms deviation; narrow_band pitch_track deviation; narrow_band pitch_track trend
        difference maximum; difference asymmetry; difference tails; moving_mean difference argmax
        detrend deviation; detrend self_similarity value_at; demean integral swing; median_filter trend
        decimate detrend amplitudes argmax; difference rectify trend; difference lagged_products argmax
        difference pearson; gate deviation; high_pass rectify balance; difference self_similarity value_at
    """,
}
