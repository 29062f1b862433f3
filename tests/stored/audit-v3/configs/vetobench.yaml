version: 1
judges:
  payments: {kind: rule, policy: policy.json}
audit: {redact: [secrets, iban], rotate_mb: 0.008, signing_key: audit.key}
