//! The dispatch tables of Level Zero 1.17, slot by slot.

/// Calls `$callback!` with every core table. [`Slot`](crate::Slot) explains the numbers.
///
/// ```
/// macro_rules! export_names {
///     ($($export:ident {
///         $($function:ident(since $since:literal, args $args:tt, words $words:tt))*
///     })*) => {
///         [$(stringify!($export)),*]
///     };
/// }
/// let names = level_zero_sys::with_core_tables!(export_names);
/// assert!(names.contains(&"zeGetMemProcAddrTable"));
/// ```
#[macro_export]
macro_rules! with_core_tables {
    ($callback:ident) => {
        $callback! {
            zeGetRTASBuilderProcAddrTable {
                zeRTASBuilderCreateExt(since 13, args 3, words 3)
                zeRTASBuilderGetBuildPropertiesExt(since 13, args 3, words 3)
                zeRTASBuilderBuildExt(since 13, args 10, words 10)
                zeRTASBuilderCommandListAppendCopyExt(since 13, args 7, words 7)
                zeRTASBuilderDestroyExt(since 13, args 1, words 1)
            }
            zeGetRTASBuilderExpProcAddrTable {
                zeRTASBuilderCreateExp(since 7, args 3, words 3)
                zeRTASBuilderGetBuildPropertiesExp(since 7, args 3, words 3)
                zeRTASBuilderBuildExp(since 7, args 10, words 10)
                zeRTASBuilderDestroyExp(since 7, args 1, words 1)
            }
            zeGetRTASParallelOperationProcAddrTable {
                zeRTASParallelOperationCreateExt(since 13, args 2, words 2)
                zeRTASParallelOperationGetPropertiesExt(since 13, args 2, words 2)
                zeRTASParallelOperationJoinExt(since 13, args 1, words 1)
                zeRTASParallelOperationDestroyExt(since 13, args 1, words 1)
            }
            zeGetRTASParallelOperationExpProcAddrTable {
                zeRTASParallelOperationCreateExp(since 7, args 2, words 2)
                zeRTASParallelOperationGetPropertiesExp(since 7, args 2, words 2)
                zeRTASParallelOperationJoinExp(since 7, args 1, words 1)
                zeRTASParallelOperationDestroyExp(since 7, args 1, words 1)
            }
            zeGetGlobalProcAddrTable {
                zeInit(since 0, args 1, words 1)
                zeInitDrivers(since 10, args 3, words 3)
            }
            zeGetDriverProcAddrTable {
                zeDriverGet(since 0, args 2, words 2)
                zeDriverGetApiVersion(since 0, args 2, words 2)
                zeDriverGetProperties(since 0, args 2, words 2)
                zeDriverGetIpcProperties(since 0, args 2, words 2)
                zeDriverGetExtensionProperties(since 0, args 3, words 3)
                zeDriverGetExtensionFunctionAddress(since 1, args 3, words 3)
                zeDriverGetLastErrorDescription(since 6, args 2, words 2)
                zeDriverRTASFormatCompatibilityCheckExt(since 13, args 3, words 3)
                zeDriverGetDefaultContext(since 14, args 1, words 1)
            }
            zeGetDriverExpProcAddrTable {
                zeDriverRTASFormatCompatibilityCheckExp(since 7, args 3, words 3)
            }
            zeGetDeviceProcAddrTable {
                zeDeviceGet(since 0, args 3, words 3)
                zeDeviceGetSubDevices(since 0, args 3, words 3)
                zeDeviceGetProperties(since 0, args 2, words 2)
                zeDeviceGetComputeProperties(since 0, args 2, words 2)
                zeDeviceGetModuleProperties(since 0, args 2, words 2)
                zeDeviceGetCommandQueueGroupProperties(since 0, args 3, words 3)
                zeDeviceGetMemoryProperties(since 0, args 3, words 3)
                zeDeviceGetMemoryAccessProperties(since 0, args 2, words 2)
                zeDeviceGetCacheProperties(since 0, args 3, words 3)
                zeDeviceGetImageProperties(since 0, args 2, words 2)
                zeDeviceGetExternalMemoryProperties(since 0, args 2, words 2)
                zeDeviceGetP2PProperties(since 0, args 3, words 3)
                zeDeviceCanAccessPeer(since 0, args 3, words 3)
                zeDeviceGetStatus(since 0, args 1, words 1)
                zeDeviceGetGlobalTimestamps(since 1, args 3, words 3)
                zeDeviceReserveCacheExt(since 2, args 3, words 3)
                zeDeviceSetCacheAdviceExt(since 2, args 4, words 4)
                zeDevicePciGetPropertiesExt(since 3, args 2, words 2)
                zeDeviceGetRootDevice(since 7, args 2, words 2)
                zeDeviceImportExternalSemaphoreExt(since 12, args 3, words 3)
                zeDeviceReleaseExternalSemaphoreExt(since 12, args 1, words 1)
                zeDeviceGetVectorWidthPropertiesExt(since 13, args 3, words 3)
                zeDeviceSynchronize(since 14, args 1, words 1)
                zeDeviceGetAggregatedCopyOffloadIncrementValue(since 15, args 2, words 2)
                zeDeviceGetRuntimeRequirements(since 16, args 4, words 4)
                zeDeviceGetRuntimeRequirementsKey(since 16, args 2, words 2)
                zeDeviceValidateRuntimeRequirements(since 16, args 3, words 3)
                zeDeviceGetCounterBasedEventMaxValue(since 17, args 2, words 2)
            }
            zeGetDeviceExpProcAddrTable {
                zeDeviceGetFabricVertexExp(since 4, args 2, words 2)
            }
            zeGetContextProcAddrTable {
                zeContextCreate(since 0, args 3, words 3)
                zeContextDestroy(since 0, args 1, words 1)
                zeContextGetStatus(since 0, args 1, words 1)
                zeContextSystemBarrier(since 0, args 2, words 2)
                zeContextMakeMemoryResident(since 0, args 4, words 4)
                zeContextEvictMemory(since 0, args 4, words 4)
                zeContextMakeImageResident(since 0, args 3, words 3)
                zeContextEvictImage(since 0, args 3, words 3)
                zeContextCreateEx(since 1, args 5, words 5)
            }
            zeGetCommandQueueProcAddrTable {
                zeCommandQueueCreate(since 0, args 4, words 4)
                zeCommandQueueDestroy(since 0, args 1, words 1)
                zeCommandQueueExecuteCommandLists(since 0, args 4, words 4)
                zeCommandQueueSynchronize(since 0, args 2, words 2)
                zeCommandQueueGetOrdinal(since 9, args 2, words 2)
                zeCommandQueueGetIndex(since 9, args 2, words 2)
                zeCommandQueueGetFlags(since 17, args 2, words 2)
                zeCommandQueueGetMode(since 17, args 2, words 2)
                zeCommandQueueGetPriority(since 17, args 2, words 2)
            }
            zeGetCommandListProcAddrTable {
                zeCommandListCreate(since 0, args 4, words 4)
                zeCommandListCreateImmediate(since 0, args 4, words 4)
                zeCommandListDestroy(since 0, args 1, words 1)
                zeCommandListClose(since 0, args 1, words 1)
                zeCommandListReset(since 0, args 1, words 1)
                zeCommandListAppendWriteGlobalTimestamp(since 0, args 5, words 5)
                zeCommandListAppendBarrier(since 0, args 4, words 4)
                zeCommandListAppendMemoryRangesBarrier(since 0, args 7, words 7)
                zeCommandListAppendMemoryCopy(since 0, args 7, words 7)
                zeCommandListAppendMemoryFill(since 0, args 8, words 8)
                zeCommandListAppendMemoryCopyRegion(since 0, args 12, words 12)
                zeCommandListAppendMemoryCopyFromContext(since 0, args 8, words 8)
                zeCommandListAppendImageCopy(since 0, args 6, words 6)
                zeCommandListAppendImageCopyRegion(since 0, args 8, words 8)
                zeCommandListAppendImageCopyToMemory(since 0, args 7, words 7)
                zeCommandListAppendImageCopyFromMemory(since 0, args 7, words 7)
                zeCommandListAppendMemoryPrefetch(since 0, args 3, words 3)
                zeCommandListAppendMemAdvise(since 0, args 5, words 5)
                zeCommandListAppendSignalEvent(since 0, args 2, words 2)
                zeCommandListAppendWaitOnEvents(since 0, args 3, words 3)
                zeCommandListAppendEventReset(since 0, args 2, words 2)
                zeCommandListAppendQueryKernelTimestamps(since 0, args 8, words 8)
                zeCommandListAppendLaunchKernel(since 0, args 6, words 6)
                zeCommandListAppendLaunchCooperativeKernel(since 0, args 6, words 6)
                zeCommandListAppendLaunchKernelIndirect(since 0, args 6, words 6)
                zeCommandListAppendLaunchMultipleKernelsIndirect(since 0, args 8, words 8)
                zeCommandListAppendImageCopyToMemoryExt(since 3, args 9, words 9)
                zeCommandListAppendImageCopyFromMemoryExt(since 3, args 9, words 9)
                zeCommandListHostSynchronize(since 6, args 2, words 2)
                zeCommandListGetDeviceHandle(since 9, args 2, words 2)
                zeCommandListGetContextHandle(since 9, args 2, words 2)
                zeCommandListGetOrdinal(since 9, args 2, words 2)
                zeCommandListImmediateGetIndex(since 9, args 2, words 2)
                zeCommandListIsImmediate(since 9, args 2, words 2)
                zeCommandListAppendSignalExternalSemaphoreExt(since 12, args 7, words 7)
                zeCommandListAppendWaitExternalSemaphoreExt(since 12, args 7, words 7)
                zeCommandListAppendLaunchKernelWithParameters(since 14, args 7, words 7)
                zeCommandListAppendLaunchKernelWithArguments(since 14, args 9, words 11)
                zeCommandListAppendMemoryCopyWithParameters(since 16, args 8, words 8)
                zeCommandListAppendMemoryFillWithParameters(since 16, args 9, words 9)
                zeCommandListImmediateAppendCommandListsWithParameters(since 16, args 7, words 7)
                zeCommandListGetFlags(since 17, args 2, words 2)
                zeCommandListImmediateGetFlags(since 17, args 2, words 2)
                zeCommandListImmediateGetMode(since 17, args 2, words 2)
                zeCommandListImmediateGetPriority(since 17, args 2, words 2)
                zeCommandListBeginGraphCaptureExt(since 17, args 2, words 2)
                zeCommandListBeginCaptureIntoGraphExt(since 17, args 3, words 3)
                zeCommandListIsGraphCaptureEnabledExt(since 17, args 1, words 1)
                zeCommandListEndGraphCaptureExt(since 17, args 3, words 3)
                zeCommandListGetGraphExt(since 17, args 2, words 2)
                zeCommandListAppendGraphExt(since 17, args 6, words 6)
                zeCommandListAppendHostFunction(since 17, args 7, words 7)
            }
            zeGetCommandListExpProcAddrTable {
                zeCommandListCreateCloneExp(since 9, args 2, words 2)
                zeCommandListImmediateAppendCommandListsExp(since 9, args 6, words 6)
                zeCommandListGetNextCommandIdExp(since 9, args 3, words 3)
                zeCommandListUpdateMutableCommandsExp(since 9, args 2, words 2)
                zeCommandListUpdateMutableCommandSignalEventExp(since 9, args 3, words 3)
                zeCommandListUpdateMutableCommandWaitEventsExp(since 9, args 4, words 4)
                zeCommandListGetNextCommandIdWithKernelsExp(since 10, args 5, words 5)
                zeCommandListUpdateMutableCommandKernelsExp(since 10, args 4, words 4)
                zeCommandListIsMutableExp(since 17, args 2, words 2)
            }
            zeGetImageProcAddrTable {
                zeImageGetProperties(since 0, args 3, words 3)
                zeImageCreate(since 0, args 4, words 4)
                zeImageDestroy(since 0, args 1, words 1)
                zeImageGetAllocPropertiesExt(since 3, args 3, words 3)
                zeImageViewCreateExt(since 5, args 5, words 5)
            }
            zeGetImageExpProcAddrTable {
                zeImageGetMemoryPropertiesExp(since 2, args 2, words 2)
                zeImageViewCreateExp(since 2, args 5, words 5)
                zeImageGetDeviceOffsetExp(since 9, args 2, words 2)
            }
            zeGetMemProcAddrTable {
                zeMemAllocShared(since 0, args 7, words 7)
                zeMemAllocDevice(since 0, args 6, words 6)
                zeMemAllocHost(since 0, args 5, words 5)
                zeMemFree(since 0, args 2, words 2)
                zeMemGetAllocProperties(since 0, args 4, words 4)
                zeMemGetAddressRange(since 0, args 4, words 4)
                zeMemGetIpcHandle(since 0, args 3, words 3)
                zeMemOpenIpcHandle(since 0, args 5, words 14)
                zeMemCloseIpcHandle(since 0, args 2, words 2)
                zeMemFreeExt(since 3, args 3, words 3)
                zeMemPutIpcHandle(since 6, args 2, words 14)
                zeMemGetPitchFor2dImage(since 9, args 6, words 6)
                zeMemGetIpcHandleWithProperties(since 15, args 4, words 4)
            }
            zeGetMemExpProcAddrTable {
                zeMemGetIpcHandleFromFileDescriptorExp(since 6, args 3, words 3)
                zeMemGetFileDescriptorFromIpcHandleExp(since 6, args 3, words 14)
                zeMemSetAtomicAccessAttributeExp(since 7, args 5, words 5)
                zeMemGetAtomicAccessAttributeExp(since 7, args 5, words 5)
            }
            zeGetFenceProcAddrTable {
                zeFenceCreate(since 0, args 3, words 3)
                zeFenceDestroy(since 0, args 1, words 1)
                zeFenceHostSynchronize(since 0, args 2, words 2)
                zeFenceQueryStatus(since 0, args 1, words 1)
                zeFenceReset(since 0, args 1, words 1)
            }
            zeGetEventPoolProcAddrTable {
                zeEventPoolCreate(since 0, args 5, words 5)
                zeEventPoolDestroy(since 0, args 1, words 1)
                zeEventPoolGetIpcHandle(since 0, args 2, words 2)
                zeEventPoolOpenIpcHandle(since 0, args 3, words 14)
                zeEventPoolCloseIpcHandle(since 0, args 1, words 1)
                zeEventPoolPutIpcHandle(since 6, args 2, words 14)
                zeEventPoolGetContextHandle(since 9, args 2, words 2)
                zeEventPoolGetFlags(since 9, args 2, words 2)
            }
            zeGetEventProcAddrTable {
                zeEventCreate(since 0, args 3, words 3)
                zeEventDestroy(since 0, args 1, words 1)
                zeEventHostSignal(since 0, args 1, words 1)
                zeEventHostSynchronize(since 0, args 2, words 2)
                zeEventQueryStatus(since 0, args 1, words 1)
                zeEventHostReset(since 0, args 1, words 1)
                zeEventQueryKernelTimestamp(since 0, args 2, words 2)
                zeEventQueryKernelTimestampsExt(since 6, args 4, words 4)
                zeEventGetEventPool(since 9, args 2, words 2)
                zeEventGetSignalScope(since 9, args 2, words 2)
                zeEventGetWaitScope(since 9, args 2, words 2)
                zeEventCounterBasedCreate(since 15, args 4, words 4)
                zeEventCounterBasedGetIpcHandle(since 15, args 2, words 2)
                zeEventCounterBasedOpenIpcHandle(since 15, args 3, words 14)
                zeEventCounterBasedCloseIpcHandle(since 15, args 1, words 1)
                zeEventCounterBasedGetDeviceAddress(since 15, args 3, words 3)
                zeEventGetCounterBasedFlags(since 17, args 2, words 2)
            }
            zeGetEventExpProcAddrTable {
                zeEventQueryTimestampsExp(since 2, args 4, words 4)
            }
            zeGetModuleProcAddrTable {
                zeModuleCreate(since 0, args 5, words 5)
                zeModuleDestroy(since 0, args 1, words 1)
                zeModuleDynamicLink(since 0, args 3, words 3)
                zeModuleGetNativeBinary(since 0, args 3, words 3)
                zeModuleGetGlobalPointer(since 0, args 4, words 4)
                zeModuleGetKernelNames(since 0, args 3, words 3)
                zeModuleGetProperties(since 0, args 2, words 2)
                zeModuleGetFunctionPointer(since 0, args 3, words 3)
                zeModuleInspectLinkageExt(since 3, args 4, words 4)
            }
            zeGetModuleBuildLogProcAddrTable {
                zeModuleBuildLogDestroy(since 0, args 1, words 1)
                zeModuleBuildLogGetString(since 0, args 3, words 3)
            }
            zeGetKernelProcAddrTable {
                zeKernelCreate(since 0, args 3, words 3)
                zeKernelDestroy(since 0, args 1, words 1)
                zeKernelSetCacheConfig(since 0, args 2, words 2)
                zeKernelSetGroupSize(since 0, args 4, words 4)
                zeKernelSuggestGroupSize(since 0, args 7, words 7)
                zeKernelSuggestMaxCooperativeGroupCount(since 0, args 2, words 2)
                zeKernelSetArgumentValue(since 0, args 4, words 4)
                zeKernelSetIndirectAccess(since 0, args 2, words 2)
                zeKernelGetIndirectAccess(since 0, args 2, words 2)
                zeKernelGetSourceAttributes(since 0, args 3, words 3)
                zeKernelGetProperties(since 0, args 2, words 2)
                zeKernelGetName(since 0, args 3, words 3)
            }
            zeGetKernelExpProcAddrTable {
                zeKernelSetGlobalOffsetExp(since 1, args 4, words 4)
                zeKernelSchedulingHintExp(since 2, args 2, words 2)
                zeKernelGetBinaryExp(since 11, args 3, words 3)
                zeKernelGetAllocationPropertiesExp(since 14, args 3, words 3)
            }
            zeGetSamplerProcAddrTable {
                zeSamplerCreate(since 0, args 4, words 4)
                zeSamplerDestroy(since 0, args 1, words 1)
            }
            zeGetPhysicalMemProcAddrTable {
                zePhysicalMemCreate(since 0, args 4, words 4)
                zePhysicalMemDestroy(since 0, args 2, words 2)
                zePhysicalMemGetProperties(since 15, args 3, words 3)
            }
            zeGetVirtualMemProcAddrTable {
                zeVirtualMemReserve(since 0, args 4, words 4)
                zeVirtualMemFree(since 0, args 3, words 3)
                zeVirtualMemQueryPageSize(since 0, args 4, words 4)
                zeVirtualMemMap(since 0, args 6, words 6)
                zeVirtualMemUnmap(since 0, args 3, words 3)
                zeVirtualMemSetAccessAttribute(since 0, args 4, words 4)
                zeVirtualMemGetAccessAttribute(since 0, args 5, words 5)
            }
            zeGetFabricVertexExpProcAddrTable {
                zeFabricVertexGetExp(since 4, args 3, words 3)
                zeFabricVertexGetSubVerticesExp(since 4, args 3, words 3)
                zeFabricVertexGetPropertiesExp(since 4, args 2, words 2)
                zeFabricVertexGetDeviceExp(since 4, args 2, words 2)
            }
            zeGetFabricEdgeExpProcAddrTable {
                zeFabricEdgeGetExp(since 4, args 4, words 4)
                zeFabricEdgeGetVerticesExp(since 4, args 3, words 3)
                zeFabricEdgeGetPropertiesExp(since 4, args 2, words 2)
            }
            zeGetGraphProcAddrTable {
                zeGraphCreateExt(since 17, args 3, words 3)
                zeGraphGetPrimaryCommandListExt(since 17, args 2, words 2)
                zeGraphSetDestructionCallbackExt(since 17, args 4, words 4)
                zeGraphInstantiateExt(since 17, args 3, words 3)
                zeGraphIsEmptyExt(since 17, args 1, words 1)
                zeGraphDumpContentsExt(since 17, args 3, words 3)
                zeGraphDestroyExt(since 17, args 1, words 1)
            }
            zeGetExecutableGraphProcAddrTable {
                zeExecutableGraphGetSourceGraphExt(since 17, args 2, words 2)
                zeExecutableGraphDestroyExt(since 17, args 1, words 1)
            }
        }
    };
}

/// Like [`with_core_tables!`], for the sysman tables that lead to a device's memory state.
#[macro_export]
macro_rules! with_sysman_tables {
    ($callback:ident) => {
        $callback! {
            zesGetGlobalProcAddrTable {
                zesInit(since 5, args 1, words 1)
            }
            zesGetDeviceProcAddrTable {
                zesDeviceGetProperties(since 0, args 2, words 2)
                zesDeviceGetState(since 0, args 2, words 2)
                zesDeviceReset(since 0, args 2, words 2)
                zesDeviceProcessesGetState(since 0, args 3, words 3)
                zesDevicePciGetProperties(since 0, args 2, words 2)
                zesDevicePciGetState(since 0, args 2, words 2)
                zesDevicePciGetBars(since 0, args 3, words 3)
                zesDevicePciGetStats(since 0, args 2, words 2)
                zesDeviceEnumDiagnosticTestSuites(since 0, args 3, words 3)
                zesDeviceEnumEngineGroups(since 0, args 3, words 3)
                zesDeviceEventRegister(since 0, args 2, words 2)
                zesDeviceEnumFabricPorts(since 0, args 3, words 3)
                zesDeviceEnumFans(since 0, args 3, words 3)
                zesDeviceEnumFirmwares(since 0, args 3, words 3)
                zesDeviceEnumFrequencyDomains(since 0, args 3, words 3)
                zesDeviceEnumLeds(since 0, args 3, words 3)
                zesDeviceEnumMemoryModules(since 0, args 3, words 3)
                zesDeviceEnumPerformanceFactorDomains(since 0, args 3, words 3)
                zesDeviceEnumPowerDomains(since 0, args 3, words 3)
                zesDeviceGetCardPowerDomain(since 0, args 2, words 2)
                zesDeviceEnumPsus(since 0, args 3, words 3)
                zesDeviceEnumRasErrorSets(since 0, args 3, words 3)
                zesDeviceEnumSchedulers(since 0, args 3, words 3)
                zesDeviceEnumStandbyDomains(since 0, args 3, words 3)
                zesDeviceEnumTemperatureSensors(since 0, args 3, words 3)
                zesDeviceEccAvailable(since 4, args 2, words 2)
                zesDeviceEccConfigurable(since 4, args 2, words 2)
                zesDeviceGetEccState(since 4, args 2, words 2)
                zesDeviceSetEccState(since 4, args 3, words 3)
                zesDeviceGet(since 5, args 3, words 3)
                zesDeviceSetOverclockWaiver(since 5, args 1, words 1)
                zesDeviceGetOverclockDomains(since 5, args 2, words 2)
                zesDeviceGetOverclockControls(since 5, args 3, words 3)
                zesDeviceResetOverclockSettings(since 5, args 2, words 2)
                zesDeviceReadOverclockState(since 5, args 6, words 6)
                zesDeviceEnumOverclockDomains(since 5, args 3, words 3)
                zesDeviceResetExt(since 7, args 2, words 2)
                zesDevicePciLinkSpeedUpdateExt(since 15, args 3, words 3)
            }
            zesGetDriverProcAddrTable {
                zesDriverEventListen(since 0, args 6, words 6)
                zesDriverEventListenEx(since 1, args 6, words 6)
                zesDriverGet(since 5, args 2, words 2)
                zesDriverGetExtensionProperties(since 8, args 3, words 3)
                zesDriverGetExtensionFunctionAddress(since 8, args 3, words 3)
            }
            zesGetDriverExpProcAddrTable {
                zesDriverGetDeviceByUuidExp(since 9, args 5, words 6)
            }
            zesGetMemoryProcAddrTable {
                zesMemoryGetProperties(since 0, args 2, words 2)
                zesMemoryGetState(since 0, args 2, words 2)
                zesMemoryGetBandwidth(since 0, args 2, words 2)
            }
        }
    };
}
