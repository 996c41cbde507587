# Temporal's dynamic configuration.

# The stock poll rates put tens of milliseconds between one step and the next.
history.transferProcessorMaxPollRPS:
  - value: 1000
history.timerProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
# The version check reports to Temporal's site.
frontend.enableServerVersionCheck:
  - value: false
