# Default settings and split, with all items ranked.
datasets:
  - ml-1m
  - {name: ml-100k, models: [Pop, EASE, DAN, Stack, BPRMF, UAMF, Biases, MF, OrdRec, CPMF, CBPMF, CBPMFPlus, LBD]}
  - {name: ml-1m-timed, models: [Pop, EASE, UAMF, CBPMF], settings: {eval_args.order: TO}}
  - {name: jester-1, models: &rating [Biases, MF, OrdRec, CPMF, CBPMF, LBD]}
  - {name: amazon-beauty-5core, models: *rating}
models: [Pop, BPR, EASE, DAN, Stack, BPRMF, UAMF, BPRGAT, UAGAT, UALightGCN,
         Biases, MF, OrdRec, CPMF, CBPMF, CBPMFPlus, LBD, DGAT, PRGAT, RatingLightGCN, PRLightGCN]
baseline: BPRMF
