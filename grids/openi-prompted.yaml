# Two small instruction-tuned models as they are, with and without the nearest examples, on a part
# of Open-i's validation and test splits. With a GPU, drop `limit`, and add `lora_rank` and `epochs`.
name: openi-prompted
data:
  format: openi
  path: ../data/iu-xray/NLMCXR_reports.tgz # leave it out, and the archive is downloaded once
  limit: {val: 20, test: 100}
model:
  pretrained: [HuggingFaceTB/SmolLM2-135M-Instruct, google/flan-t5-base]
  prompt: "Findings: {source}\nWrite the impression."
  shots: [0, 4]
train: {epochs: 0}
decode: {max_new_tokens: 48}
score: {preset: rouge-score, metric: rouge_l}
