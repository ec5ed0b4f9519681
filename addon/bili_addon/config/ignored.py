"""Keys of the npm package billion-context that have no effect here, so are not taken for misspellings."""

from bili_addon.config.document import Section
from bili_addon.config.schema import Compress, Mitm, Model, Network, Provider, Settings

_NAMES: dict[type[Section], str] = {
    Settings: """
        advisoryCheck advisoryUrl affinitySimhash autoRestartOnUpdate autoUpdate ccrRetrievalTtlMs
        chainContentDetection chainEgressStamp claude codexCompact compat decompressTmpCap diagnostics dsh dumpSse
        fakeCompletion forkAdoption imageBilling imageTokenCap maskHosts native persist pi plugin promptCache
        providersPath releaseNotesCheck releaseNotesUrl resign resumeInheritance stableSystemAnchor storage
        subagentSplit update updateTag upstream
    """,
    Mitm: "handshakeTimeoutMs",
    Network: """
        clientErrorBackstopMs exposureLogIntervalMs keepAliveTimeoutMs maxShrinkPerCompress postResponseLingerMs
        preflightDeadEndCooldownMs proxyKeepAliveMaxMs replayRetryBaseMs replayRetryMax requestWatchdogMs
    """,
    Compress: """
        absorb acknowledgePromptsRisk ccr imageCompression injectNudge injectTool minCompressRange
        minCompressRangeChars neverPreserveRecentTools nudgeAdaptive nudgeGrowthMax nudgeGrowthMin outputSteering
        preserveRecentTools prompts reasoning reasoningGuard reconcile rules search streamSummary stripImages
        stripImagesKeepRecent visibilityMarkers
    """,
    Provider: "compactionOptIn compat compressProtocol direct imageBilling imageTokenCap resign",
    Model: "benefit output",
}
IGNORED = {section: names.split() for section, names in _NAMES.items()}
